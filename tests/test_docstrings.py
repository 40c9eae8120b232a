"""Shift+Tab is enough to call anything public: it has a docstring, which names each of its parameters."""

import functools
import importlib
import inspect
import pkgutil
import re

import pytest

import cerlab
from cerlab.calculus.compile.plans import Lookup, Node
from manual import reference
from tests.released.test_names import MEMBERS, NAMES, SHOWN

# Rules give these to the engine's later stages. A user never holds one.
PLANNED = (Lookup, Node)


def is_ours(thing):
    return (inspect.isfunction(thing) or inspect.isclass(thing)) and thing.__module__.startswith("cerlab")


def exported():
    """What a package lists in `__all__`, and what a module that the manual names defines."""
    packages = [f"cerlab.{module.name}" for module in pkgutil.iter_modules(cerlab.__path__) if module.ispkg]
    for module in map(importlib.import_module, sorted({*NAMES, *packages})):
        if hasattr(module, "__all__"):
            yield from (getattr(module, name) for name in module.__all__)
        elif module.__name__ in NAMES:
            defined = [thing for thing in vars(module).values() if is_ours(thing)]
            yield from (thing for thing in defined if thing.__module__ == module.__name__ and is_public(thing.__name__))
    for module, name, *_ in SHOWN:
        yield pkgutil.resolve_name(f"{module}:{name.partition('.')[0]}")


def is_public(name):
    return not name.startswith("_")


def members(cls):
    """The functions behind a class's public methods and properties, by name. Those that libraries define are theirs."""
    found = {}
    for name in filter(is_public, dir(cls)):
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, functools.cached_property):
            member = member.func
        elif isinstance(member, staticmethod | classmethod):
            member = member.__func__
        if inspect.isfunction(member) and is_ours(member):
            found[name] = member
    return found


@functools.cache
def classes_by_name():
    classes = {}
    for module in pkgutil.walk_packages(cerlab.__path__, "cerlab."):
        for thing in vars(importlib.import_module(module.name)).values():
            if inspect.isclass(thing) and is_ours(thing):
                classes.setdefault(thing.__name__, set()).add(thing)
    return classes


def returned(function):
    """Our classes that a function's return annotation names, which may be text or a container of them."""
    annotation = function.__annotations__.get("return", "")
    for path in re.findall(r"[\w.]+", str(annotation)):
        module, _, name = path.rpartition(".")
        candidates = classes_by_name().get(name, set())
        if module.startswith("cerlab"):
            yield from (cls for cls in candidates if cls.__module__ == module)
        elif not module and name in function.__globals__:
            yield from (cls for cls in candidates if cls is function.__globals__[name])
        elif not module and len(candidates) == 1:
            yield from candidates


def public_things():
    """Each function and class, and whether users call it. They do not construct what is only returned to them."""
    things = dict.fromkeys(filter(is_ours, exported()), True)
    waiting = list(things)
    while waiting:
        thing = waiting.pop()
        for function in members(thing).values() if inspect.isclass(thing) else [thing]:
            for cls in returned(function):
                if cls not in things and cls not in PLANNED:
                    things[cls] = False
                    waiting.append(cls)
    return things


def faults(label, docstring, parameters):
    if not docstring:
        return [f"{label} has no docstring"]
    words = set(re.findall(r"\w+", docstring))
    unnamed = [name for name in parameters if is_public(name) and name not in {*words, "self", "cls"}]
    return [f"{label} does not name {', '.join(unnamed)}"] if unnamed else []


def function_faults(label, function, docstring):
    return faults(label, docstring, inspect.signature(function).parameters)


def class_faults(cls, is_called):
    # A dataclass or a named tuple without a docstring is given its signature as one.
    docstring = "" if (cls.__doc__ or "").startswith(f"{cls.__name__}(") else cls.__doc__ or ""
    parameters = []
    has_foreign_constructor = inspect.isfunction(cls.__init__) and not is_ours(cls.__init__)
    if is_called and not has_foreign_constructor and not issubclass(cls, BaseException):
        parameters = inspect.signature(cls).parameters
    if docstring and is_ours(cls.__init__):
        docstring += f"\n{cls.__init__.__doc__ or ''}"
    found = faults(cls.__name__, docstring, parameters)
    for name, function in members(cls).items():
        found += function_faults(f"{cls.__name__}.{name}", function, inspect.getdoc(getattr(cls, name)))
    return found


THINGS = {f"{thing.__module__}.{thing.__qualname__}": (thing, called) for thing, called in public_things().items()}


@pytest.mark.parametrize("name", sorted(THINGS))
def test_a_docstring_names_every_parameter(name):
    thing, is_called = THINGS[name]
    if inspect.isclass(thing):
        assert class_faults(thing, is_called) == []
    else:
        assert function_faults(name, thing, thing.__doc__) == []


@pytest.mark.parametrize("kind", MEMBERS)
def test_an_object_that_the_manual_shows_is_documented(kind):
    make, _ = MEMBERS[kind]
    assert class_faults(type(make()), is_called=False) == []


def test_the_reference_describes_everything_public():
    described = re.findall(r"^::: (\S+)", "\n".join(reference.pages().values()), re.MULTILINE)
    assert sorted(THINGS.keys() - set(described)) == []


def test_a_missing_docstring_or_parameter_is_found():
    def wait(seconds, *, at_least=0, **options):
        """Waits so many seconds, at least."""

    assert function_faults("wait", wait, wait.__doc__) == ["wait does not name at_least, options"]
    assert function_faults("wait", wait, None) == ["wait has no docstring"]
    assert {"cerlab.calculus.result.Result", "cerlab.simulate.fleet.SimulatedFleet"} <= THINGS.keys()
