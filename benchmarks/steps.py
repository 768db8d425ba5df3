"""Running the steps of a script that its arguments name, or all of them."""

import sys
from collections.abc import Callable

from evenhand.cli.progress import announcing


def run_steps(*functions: Callable[[], None]) -> None:
    steps = {step.__name__: step for step in functions}
    if unknown := set(sys.argv[1:]) - steps.keys():
        sys.exit(f"There is no step {unknown.pop()}: choose from {', '.join(steps)}.")
    with announcing():
        for name in sys.argv[1:] or steps:
            steps[name]()
