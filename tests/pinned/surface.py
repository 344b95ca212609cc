"""One line for each public name, argument and flag: python -m tests.pinned.surface"""

import inspect

from typer.main import get_command

import torquefit as tf
from torquefit.cli import app


def commands(command=None, words=("torquefit",)):
    command = command or get_command(app)
    yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*words, name))


def surface():
    lines = [line for name in tf.__all__ for line in _python(f"tf.{name}", getattr(tf, name))]
    for words, command in commands():
        lines.append(name := " ".join(words))
        for place, given in enumerate(command.params):
            need = " required" if given.required else ""
            flags = [*given.opts, *given.secondary_opts]
            spellings = flags if given.param_type_name == "option" else [f"argument {place}"]
            lines += [f"{name} {spelling}{need}" for spelling in spellings]
            lines += [f"{name} {given.opts[0]} {choice}" for choice in getattr(given.type, "choices", ())]
    return lines


def _python(name, value):
    yield name
    if inspect.isclass(value):
        yield from (
            f"{name} is {base.__name__}" for base in value.__mro__[1:-1] if issubclass(base, Exception)
        )
        for member, inner in inspect.getmembers(value):
            if not member.startswith("_") and not hasattr(Exception, member):
                yield from _python(f"{name}.{member}", inner)
    if callable(value) and value not in MADE_BY_THE_LIBRARY:
        for place, given in enumerate(
            x for x in inspect.signature(value).parameters.values() if x.name != "self"
        ):
            where = "by name" if given.kind == given.KEYWORD_ONLY else f"at {place}"
            optional = given.default is not given.empty or given.kind == given.VAR_POSITIONAL
            yield f"{name}({given.name}) {where}{'' if optional else ' required'}"


# Their constructors are private.
MADE_BY_THE_LIBRARY = (tf.Model, tf.Robot, tf.Stream, tf.Twin, tf.TorquefitError, tf.InputError, tf.DataError)

if __name__ == "__main__":
    print("\n".join(surface()))
