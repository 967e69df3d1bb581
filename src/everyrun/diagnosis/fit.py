"""Notices when traces no longer look like the runs that a profile was made from."""

from collections import Counter
from collections.abc import Iterator

from everyrun.diagnosis.profile import Profile
from everyrun.diagnosis.reading import Reading
from everyrun.stats import proportion

_STRANGE_SHARE = 0.2
_RATE_FACTOR = 2
_RATE_MARGIN = 0.02


class Fit:
    """Counts the uses of each tool, and the outputs that are errors."""

    def __init__(self) -> None:
        self.uses: Counter[str] = Counter()
        self.outputs = 0
        self.errors = 0

    def add(self, reading: Reading) -> None:
        self.uses.update(action.name for action in reading.actions)
        self.uses.update(filter(None, (step.name for _, step in reading.numbered("assistant"))))
        for number, _ in reading.numbered("tool"):
            self.outputs += 1
            self.errors += reading.is_error(number)

    def warnings(self, profile: Profile) -> Iterator[str]:
        opening = f'these traces no longer fit the profile "{profile.name}"'
        advice = "Make it again with `everyrun profile`."
        strange = [name for name, _ in self.uses.most_common() if name not in (profile.tools or ())]
        share = sum(self.uses[name] for name in strange) / max(1, self.uses.total())
        if profile.tools is not None and share > _STRANGE_SHARE:
            names = ", ".join(strange[:5])
            yield f"{opening}: {share:.0%} of the uses are of tools it lacks ({names}). {advice}"
        if profile.error_rate is None or not self.outputs:
            return
        rate, usual = proportion(self.errors, self.outputs), profile.error_rate
        too_high = (rate.low or 0) > usual * _RATE_FACTOR + _RATE_MARGIN
        if too_high or (rate.high or 1) < usual / _RATE_FACTOR:
            yield (
                f"{opening}: {self.errors} of {self.outputs} tool outputs are errors, "
                f"against {usual:.1%} then. {advice}"
            )
