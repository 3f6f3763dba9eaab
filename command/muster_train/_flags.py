"""Options of the verbs: Ansible's own, and a flag for each variable."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

import click

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._variables.definitions import DEFINITIONS, ROLES, Definition

_REPEATED = ("environment", "lines", "mounts", "patterns", "paths", "sweep")
_IF_CHANGED = "--replace-if-changed"
_SHORT = {"logs_lines": "-n", "fetch_dest": "-o", "report_file": "-o"}
_FOR_ANSIBLE = {
    "--user": "The user on the nodes.",
    "--private-key": "The file of the SSH key.",
    "--vault-password-file": "The file, or program, that gives the vault's password.",
    "--vault-id": "As for ansible-playbook.",
    "--forks": "How many nodes to work on at a time. The default is Ansible's setting if you have one, else 32.",
}
_SWITCHES_FOR_ANSIBLE = {
    "--ask-vault-pass": "Ask for the vault's password.",
    "--ask-pass": "Ask for the SSH password.",
    "--become": "Work as another user, with sudo.",
    "--ask-become-pass": "Ask for sudo's password.",
}


class Rare(click.Option):
    """Completed by the shell, and listed by --help-all alone."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        return super().get_help_record(ctx) if ctx.meta.get("all") else None


class Command(click.Command):
    """click has no flag that takes a word only if it is a known one, so `--replace if_changed` is rewritten."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        for at in range(end):
            for length in (1, 2):
                if re.fullmatch("--replace=if[-_]changed", "=".join(args[at : at + length])):
                    return super().parse_args(ctx, [*args[:at], _IF_CHANGED, *args[at + length :]])
        return super().parse_args(ctx, args)


def _help_all(ctx: click.Context, _option: click.Parameter, is_given: bool) -> None:
    if is_given:
        ctx.meta["all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


def shared(*, reports: bool) -> list[click.Parameter]:
    as_json = click.Option(
        ["--json", "as_json"], is_flag=True, help="Print the result as JSON, and all else to stderr."
    )
    return [
        click.Option(
            ["-i", "--inventory"], multiple=True, type=click.Path(), help="Default: inventory.yml, else Ansible's own."
        ),
        click.Option(["-j", "--job"], type=click.Path(exists=True, dir_okay=False), help="Default: job.yml."),
        click.Option(["-e", "extra"], multiple=True, metavar="NAME=VALUE", help="Any variable, or @FILE of them."),
        *([as_json] if reports else []),
        Rare(["-l", "--limit"], metavar="PATTERN", help="Only these hosts."),
        *(Rare([f], type=click.IntRange(1) if f == "--forks" else str, help=text) for f, text in _FOR_ANSIBLE.items()),
        *(Rare([flag], is_flag=True, help=text) for flag, text in _SWITCHES_FOR_ANSIBLE.items()),
        click.Option(
            ["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_help_all, help="Every option."
        ),
    ]


def for_ansible(given: dict[str, Any]) -> list[str]:
    """Takes Ansible's own options out of `given`."""
    values = {
        flag: given.pop(flag[2:].replace("-", "_")) for flag in ("--limit", *_FOR_ANSIBLE, *_SWITCHES_FOR_ANSIBLE)
    }
    return [flag if value is True else f"{flag}={value}" for flag, value in values.items() if value]


def of_role(role: str) -> list[str]:
    return list(ROLES[role]["variables"])


def is_variable(name: str) -> bool:
    return name in DEFINITIONS


def for_variables(verb: str, names: Iterable[str], common: Iterable[str]) -> list[click.Parameter]:
    """`job_max_restarts` is --max-restarts, and for the verb logs, `logs_rank` is --rank."""
    first = list(common)
    return [
        *(
            _option(verb, DEFINITIONS[name], click.Option if name in first else Rare)
            for name in dict.fromkeys([*first, *names])
        ),
        *([click.Option([_IF_CHANGED], is_flag=True, hidden=True)] if "job_replace" in first else []),
    ]


def _option(verb: str, definition: Definition, kind: type[click.Option]) -> click.Option:
    name = definition.name
    flag = "--" + name.removeprefix("job_").removeprefix(f"{verb}_").replace("_", "-")
    unset = "the folder's name" if name == "job_name" else definition.default_text
    default = f" Default: {unset}." if unset else ""
    text = re.sub(r"\b[A-Z]\(((?:[^()]|\([^()]*\))*)\)", r"\1", definition.doc + default)
    if definition.type in ("flag", "flag_or"):
        text += "".join(f" Write the latter as {flag} {word}." for word in definition.choices)
        return kind([f"{flag}/--no-{flag[2:]}", name], default=None, help=text)
    if definition.type == "environment":
        how = "NAME" if definition.secret else "NAME[=VALUE]"
        return kind([flag, name], multiple=True, metavar=how, help=f"Adds to {name}. NAME alone takes your own value.")
    flags = [*filter(None, [_SHORT.get(name)]), flag, name]
    metavar = "|".join(definition.choices) if 0 < len(definition.choices) < 5 else "VALUE"
    return kind(flags, multiple=definition.type in _REPEATED, metavar=metavar, help=text)


def by_variable(*commands: click.Command) -> dict[str, str]:
    """The flag for each variable that these verbs take. A later verb's wins."""
    options = (each for command in commands for each in command.params if each.name in DEFINITIONS)
    return {str(each.name): each.opts[-1] for each in options} | {"job_command": "the command"}


def variables(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, str]]]:
    """The variables that flags set, and the environments that flags add to."""
    values = {name: value for name, value in given.items() if name in DEFINITIONS and value not in (None, ())}
    values |= {"job_replace": "if_changed"} if given.pop("replace_if_changed", False) else {}
    added = {name: values.pop(name) for name in list(values) if DEFINITIONS[name].type == "environment"}
    if sweeps := values.pop("job_sweep", None):
        values["job_sweep"] = "\n".join(sweeps)
    return values, {name: dict(_assignment(name, word) for word in words) for name, words in added.items()}


def _assignment(variable: str, word: str) -> tuple[str, str]:
    name, sign, value = word.partition("=")
    if sign and DEFINITIONS[variable].secret:
        raise Refusal("everybody on this machine can read a command line", f"Export {name}, and give only its name.")
    if not sign and name not in os.environ:
        raise Refusal(f"{name} is not set in your environment", "Export it first.")
    return name, value if sign else os.environ[name]
