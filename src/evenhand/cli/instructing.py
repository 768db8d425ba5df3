"""What `debias --task` does for a server or a function, whose weights cannot be edited."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import evenhand as eh
from evenhand.cli import options, tables
from evenhand.cli.endings import conclude
from evenhand.core.errors import GuardError, InputError
from evenhand.core.gate import Gate


def instruct(
    model: str,
    file: Path,
    out: Path,
    asked: options.Editing,
    unused: Mapping[str, object],
    overwrite: bool,
    as_json: bool,
    serving: options.Serving,
    loading: options.Loading,
) -> None:
    """Write the system prompt that makes a task most even, with the evidence for it."""
    from evenhand.workflows.instruct import SYSTEM
    from evenhand.workflows.load import flags
    from evenhand.workflows.output.folder import OutputFolder

    for_weights = {k: v for k, v in asdict(asked).items() if k not in ("domain", "fail_if")}
    if given := flags(**for_weights, **unused):
        raise InputError(f"A server or a function gets a system prompt alone: leave out {given}.")
    gate, task = Gate(asked.fail_if), eh.Task(file)
    task = task.narrowed(",".join(asked.domain or ["all"]))
    task.fetch()
    gate.expect([task])
    folder = OutputFolder(out, overwrite, task.inputs())
    with redirect_stdout(sys.stderr):  # a user's function may print
        replier = loading.load(model, serving)
        folder.spare(*replier.paths())
        found = eh.instruct(replier, task)
    with folder.writing() as draft:
        found.write(draft)
    if as_json:
        tables.print_json(found.evidence)
    else:
        prompt = f"Use the system prompt in {out / SYSTEM}. " * (found.system is not None)
        tables.print_changes(found.evidence, f"{prompt}Open {out / 'report.html'}.")
    if objections := found.evidence.objections:
        raise GuardError(
            f"No instruction was shown to help, as {'; '.join(objections)}, so no system prompt "
            "was written: add cases, or take the group out of the request."
        )
    conclude(found.evidence.after, gate)
