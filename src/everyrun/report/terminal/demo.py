"""The demo's five steps, each under the command that does the same."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from everyrun.diagnosis import Proof
from everyrun.records import Trial
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line
from everyrun.report.terminal.comparison import comparison_screen
from everyrun.report.terminal.layout import in_sections, indented, labelled
from everyrun.report.terminal.proof import proof_lines
from everyrun.report.terminal.run import gate_lines, headline_screen
from everyrun.report.views.run import RunView
from everyrun.stats import Summary, compare


def demo_screen(
    faulty: Summary, trial: Trial, proof: Proof, fixed: Summary, store_flag: Sequence[str]
) -> Group:
    """`trial` is a harmful one of the `faulty` run, and `proof` is its proof."""

    def step(title: str, *arguments: object) -> list[RenderableType]:
        command = f"$ {formatting.command(*arguments, *store_flag)}"
        return [
            Text(title, "bold underline"),
            Text(command, "cyan", overflow="ignore", no_wrap=True),
        ]

    seed = ("--seed", faulty.run.options.seed) if faulty.run.options.seed else ()
    run, require = faulty.run.id, fixed.run.options.require[0]
    prove = "diagnose", run, "--prove", "--task", trial.task, "--trial", trial.number
    fix = "run", "retail", "--agent", "reference", "--require", require, *seed
    return Group(
        in_sections(
            [
                *step("1. Play every task 20 times", "run", "retail", "--agent", "flaky", *seed),
                headline_screen(faulty),
            ],
            [
                *step("2. Read a harmful failure", "show", run, trial.task, trial.number),
                Text(),
                *_failure(faulty, trial),
            ],
            [
                *step("3. Prove its cause, by trying again from different steps", *prove),
                Text(),
                Text(f"Proof from {count(proof.forks, 'fork')} of the scripted agent", "bold"),
                indented(Group(*proof_lines(proof, len(trial.steps)))),
            ],
            [
                *step("4. Fix the agent, and gate it", *fix),
                Text(),
                Text(
                    "The fix is scripted too: `reference` is `flaky` without its mistakes.",
                    "yellow",
                ),
                *(line for gate in RunView(fixed).gates for line in gate_lines(gate)),
            ],
            [
                *step("5. Check that the gain is not luck", "compare", run, fixed.run.id),
                comparison_screen(compare(faulty, fixed), store_flag),
            ],
        ),
        Text(),
    )


def _failure(summary: Summary, trial: Trial) -> Iterator[RenderableType]:
    (task,) = (each for each in summary.failing if each.task == trial.task)
    said = [step.text for step in trial.steps if step.role == "assistant" and step.text]
    asked = [step.text for step in trial.steps if step.role == "user"]
    passes = f"passes {task.passed} of {task.graded} trials"
    yield Text.assemble((task.task, "bold"), f" {passes}. In trial {trial.number}:")
    yield labelled(
        ("The user asked", one_line(asked[0], 200)),
        ("The agent said", one_line(said[-1], 200)),
        ("The rows show", one_line(trial.problem or "", 200)),
    )
