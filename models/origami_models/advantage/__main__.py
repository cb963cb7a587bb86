"""`scripts/label`: arguments and output."""

import argparse
import json
import logging
import signal
import sys
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError

from ..errors import CheckError, InputError
from .options import CheckOptions, RecapOptions, SteamOptions

log = logging.getLogger("origami_models")


def main(argv: list[str]) -> int:
    arguments = _parser().parse_args(argv)
    try:
        options = _options(arguments)
        # PyTorch takes seconds to load, which --help and a bad option need not wait for.
        from .conditioning import check
        from .labelling import label

        if isinstance(options, CheckOptions):
            report, describe = check(arguments.data, arguments.checkpoint, options), _describe_check
        else:
            report, describe = label(arguments.data, arguments.output, options), _describe_labels
    except (InputError, CheckError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    print(json.dumps(report) if arguments.json else describe(report))
    return 0 if report.get("took", True) else 1


def _describe_check(report: dict[str, Any]) -> str:
    lines = [
        "a linear probe tells the label from the observation with an AUC of {probe_auc:.3f}",
        "flipping the label moves actions by {flip_change:.4f}; other noise, by {noise_change:.4f}",
        "positive chunks travel {travel_ratio:.3f} times as far as negative ones",
        "a sample's own label lowers its error by {gain:.4f} ± {gain_error:.4f}",
        "conditioning took" if report["took"] else "conditioning did not take",
    ]
    return "\n".join(lines).format(**report)


def _describe_labels(report: dict[str, Any]) -> str:
    rows = report["seasons"] | {"all": report}
    width = max(map(len, ["season", *rows]))
    lines = [f"{'season':{width}}    frames  positive  mean score"]
    lines += [
        f"{name:{width}} {it['frames']:9} {it['positive_share']:9.1%} {it['mean_score']:11.3f}"
        for name, it in rows.items()
    ]
    if held_out := report["held_out"]:
        lines.append(
            "error on {episodes} held-out episodes: {error:.3f}, "
            "against {guess:.3f} for a constant".format(**held_out)
        )
    return "\n".join(
        lines + [f"wrote {report[it]}" for it in ("labels", "monitor") if it in report]
    )


def _options(arguments: argparse.Namespace) -> Any:
    given = {k: v for k, v in vars(arguments).items() if k in arguments.options.model_fields}
    try:
        return arguments.options.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"{_flag(str(name))}: " for name in fault["loc"][:1])
        raise InputError(place + fault["msg"].removeprefix("Value error, ")) from error


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("label", description="Advantage labels for a dataset.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, options: type[BaseModel], summary: str) -> argparse.ArgumentParser:
        each = commands.add_parser(name, help=summary, description=summary)
        each.set_defaults(options=options)
        each.add_argument("data", type=Path, metavar="ROOT", help="a LeRobot dataset, or many")
        each.add_argument("--json", action="store_true", help="print the report as one JSON object")
        _add_options(each, options)
        return each

    for each in (
        command("recap", RecapOptions, "label by a value function; run it again to resume"),
        command("steam", SteamOptions, "label by an ensemble's progress; run it again to resume"),
    ):
        each.add_argument("-o", "--output", type=Path, required=True, metavar="LABELS")
    checking = command("check", CheckOptions, "tell whether a policy heeds its label")
    checking.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    return parser


def _add_options(parser: argparse.ArgumentParser, options: type[BaseModel]) -> None:
    for name, field in options.model_fields.items():
        how: dict[str, Any] = {"help": field.description, "default": argparse.SUPPRESS}
        if field.annotation is bool:
            how["action"] = "store_true"
        elif get_origin(field.annotation) is list:
            how |= {"action": "extend", "type": lambda text: text.split(","), "metavar": "A,B"}
        elif field.default is not None:
            how["help"] += f" ({field.default})"
        parser.add_argument(_flag(name), **how)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    sys.exit(main(sys.argv[1:]))
