"""Every command and flag: its choices, arity, default and environment variable.

The parser is caught as the command uses it, so it does not matter which module builds it. No
command is run.
"""

import argparse
from unittest import mock

from tests.compat.command import run

# The variables that stand in for flags, each with a value that is not the flag's default.
VARIABLES = {
    "HUSHTALLY_APP_KEYS_FILE": "keys.txt",
    "HUSHTALLY_DASHBOARD_LISTEN": "127.0.0.1:1",
    "HUSHTALLY_INSECURE": "1",
    "HUSHTALLY_LISTEN": "127.0.0.1:2",
    "HUSHTALLY_LOG_FORMAT": "json",
    "HUSHTALLY_METRICS_PORT": "3",
    "HUSHTALLY_NO_AFFINITY": "true",
    "HUSHTALLY_NO_AGGREGATE": "yes",
    "HUSHTALLY_RATE_LIMIT": "4",
    "HUSHTALLY_RETENTION": "30",
    "HUSHTALLY_STORE": "elsewhere",
    "HUSHTALLY_TLS_CERT": "cert.pem",
    "HUSHTALLY_TLS_KEY": "key.pem",
    "HUSHTALLY_WAIT_REPLICAS": "2",
    "HUSHTALLY_WORKERS": "5",
}
ARITIES = {
    None: ["takes 1"],
    "?": ["takes 0", "takes 1"],
    "+": ["takes 1", "takes many"],
    "*": ["takes 0", "takes 1", "takes many"],
}


class Caught(BaseException):
    """Carries a value out of the command, past its error handling."""


def observe_flags():
    found = {}
    for command, parser in _commands(_root_parser()):
        name = f"hushtally {command}".strip()
        arguments = dict(_arguments(parser))
        found[name] = [f"needs {flag}" for flag, action in arguments.items() if _needed(action)]
        defaults = {} if _subcommands(parser) else _values(command, {})
        for flag, action in arguments.items():
            found[f"{name} {flag}"] = [
                *ARITIES.get(action.nargs, [f"takes {action.nargs}"]),
                *(["repeats"] if isinstance(action, argparse._AppendAction) else []),
                *(f"choice {choice}" for choice in action.choices or ()),
                *_default(defaults.get(action.dest)),
            ]
    return found


def observe_flag_variables():
    """For each flag that an environment variable can set, that variable."""
    found = {}
    for command, parser in _commands(_root_parser()):
        variables = {} if _subcommands(parser) else _variables_read(command)
        for flag, action in _arguments(parser):
            if action.dest in variables:
                found[f"hushtally {command} {flag}"] = variables[action.dest]
    return found


def _root_parser():
    def catch(parser, *_, **__):
        raise Caught(parser)

    return _caught_from("--help", {}, catch)


def _caught_from(line, variables, parse_args):
    with mock.patch.object(argparse.ArgumentParser, "parse_args", parse_args):
        try:
            finished = run(line, variables)
        except Caught as caught:
            return caught.args[0]
    raise AssertionError(f"`hushtally {line}` ended before it reached its command: {finished}")


def _subcommands(parser):
    groups = (action for action in parser._actions if action.nargs == argparse.PARSER)
    return {name: child for group in groups for name, child in group.choices.items()}


def _commands(parser, command=""):
    yield command, parser
    for name, child in sorted(_subcommands(parser).items()):
        yield from _commands(child, f"{command} {name}".strip())


def _arguments(parser):
    """Each spelling of each flag but --help, and each positional argument by its place."""
    actions = [action for action in parser._actions if action.nargs != argparse.PARSER]
    positional = [action for action in actions if not action.option_strings]
    yield from ((f"#{place}", action) for place, action in enumerate(positional, 1))
    for action in actions:
        if "--help" not in action.option_strings:
            yield from ((flag, action) for flag in action.option_strings)


def _needed(action):
    return action.required and action.nargs != "*"


def _values(command, variables):
    """The values that the command's function would get, if no argument were given."""
    parse_args = argparse.ArgumentParser.parse_args

    def catch(args, *_, **__):
        raise Caught(vars(args))

    def parse_without_running(root, *given, **named):
        parser = dict(_commands(root))[command]
        for each in (*parser._actions, *parser._mutually_exclusive_groups):
            each.required = False
        args = parse_args(root, *given, **named)
        functions = [name for name, value in vars(args).items() if callable(value)]
        if not functions:
            catch(args)
        vars(args).update(dict.fromkeys(functions, catch))
        return args

    values = _caught_from(command, variables, parse_without_running)
    return {name: value for name, value in values.items() if not callable(value)}


def _variables_read(command):
    """By destination, the variables that change its value."""
    defaults = _values(command, {})

    def changed_by(variables):
        values = _values(command, variables)
        return [name for name in values if _default(values[name]) != _default(defaults.get(name))]

    found = {}
    if changed_by(VARIABLES):  # most commands read none, and this is quick to tell
        for variable, value in VARIABLES.items():
            for name in changed_by({variable: value}):
                found.setdefault(name, []).append(f"${variable}")
    return found


def _default(value):
    """A flag that is unset or off by default has no fact, since code can write that many ways."""
    if value is None or value is False or isinstance(value, list):
        return []
    return [f"default {value:.12g}" if isinstance(value, float) else f"default {value}"]
