"""All the models of one run, and what they share."""

from typing import Self

from everyrun.models.budget import Budget
from everyrun.models.caller import Caller
from everyrun.models.endpoint import Endpoint, resolve
from everyrun.models.limiter import Limiter
from everyrun.models.model import Model
from everyrun.models.prices import price_at
from everyrun.models.providers import check_settings, ignores_temperature
from everyrun.models.transport import Http
from everyrun.records import InputError, ModelSettings, Usage

_DEFAULTS = ModelSettings()


class Models:
    """One HTTP session, one limiter for each provider, and one running total of cost."""

    def __init__(self, *, max_cost: float | None = None) -> None:
        self.warnings: list[str] = []
        self.budget = Budget(max_cost)
        self._http = Http()
        self._limiters: dict[str, Limiter] = {}
        self._models: dict[tuple[str, str], Model] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._http.close()

    @property
    def spent(self) -> Usage:
        return self.budget.spent

    def charge(self, usage: Usage) -> None:
        """Count what a user's own agent reports towards the total and the cap."""
        self.budget.charge(usage)

    async def idle(self) -> None:
        """Wait for the calls in flight. One that is cancelled is paid for, and reports no usage."""
        for limiter in list(self._limiters.values()):
            await limiter.idle()

    def limiter(self, provider: str) -> Limiter:
        if provider not in self._limiters:
            self._limiters[provider] = Limiter()
        return self._limiters[provider]

    def get(self, spec: str, settings: ModelSettings = _DEFAULTS) -> Model:
        """The model that PROVIDER/NAME[@BASE_URL] names. Nothing is sent."""
        key = (spec, repr(settings))
        if key not in self._models:
            self._models[key] = self._create(resolve(spec), settings)
        return self._models[key]

    def _create(self, endpoint: Endpoint, settings: ModelSettings) -> Model:
        check_settings(endpoint.provider, endpoint.model, settings)
        limiter = self.limiter(f"{endpoint.provider}@{endpoint.base_url}")
        caller = Caller(endpoint, settings, self._http, limiter, self.budget, self._warn)
        if price_at(endpoint) is None and self.budget.cap is not None:
            problem = "its price is not known, so --max-cost cannot be kept. Use --max-time."
            raise InputError(problem, endpoint.name)
        if ignores_temperature(endpoint.provider, settings):
            self._warn(endpoint.say("DeepSeek ignores the temperature while thinking is on."))
        return Model(caller, self.budget, self._warn)

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
