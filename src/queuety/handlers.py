"""The shapes that a handler can take, reduced to one."""

import inspect
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

from queuety import options
from queuety.errors import ConfigurationError, InvalidValue

State = TypeVar("State", contravariant=True)


@runtime_checkable
class Step(Protocol[State]):
    """A handler class. It may also have `config(self) -> dict`."""

    def handle(self, state: State, /) -> Any: ...


@runtime_checkable
class StreamingStep(Protocol[State]):
    """A handler class that yields. It may also have `on_complete(chunks, state)` and `config()`."""

    def stream(
        self, state: State, /, existing_chunks: Sequence[str] = ()
    ) -> Iterable[str] | AsyncIterable[str]: ...


HandlerLike = (
    Callable[[State], Any]
    | type[Step[State]]
    | type[StreamingStep[State]]
    | Step[State]
    | StreamingStep[State]
)

_CONFIG_KEYS = options.HandlerConfig.__optional_keys__


class Handler:
    """A function, a class (instantiated for each attempt) or an instance, with its settings."""

    def __init__(self, target: Any, config: Mapping[str, Any]) -> None:
        self.target = target
        label = getattr(target, "__name__", type(target).__name__)
        given = options.validate(config, _CONFIG_KEYS, f"handler {label}")
        self.config = _own_config(target, label) | given
        self.name: str = self.config.get("name", label)

        methods = [name for name in ("handle", "stream") if callable(getattr(target, name, None))]
        if len(methods) == 2:
            raise ConfigurationError(f"handler {label} has both handle() and stream(); keep one")
        if not methods and (inspect.isclass(target) or not callable(target)):
            hint = f"; write @app.handler(name={target!r})" if isinstance(target, str) else ""
            raise ConfigurationError(
                f"handler {label} must be a function, or have handle(state) or "
                f"stream(state, existing_chunks){hint}"
            )
        self._method = methods[0] if methods else None

        function = getattr(target, self._method) if self._method else target
        self.is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(
            function
        )
        self.streams = (
            self._method == "stream"
            or inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
        )
        unbound = inspect.isclass(target) and inspect.isfunction(
            inspect.getattr_static(target, methods[0], None)
        )
        arguments = [None] * (2 if unbound else 1)
        self._chunks_by_name = self.streams and _accepts(function, *arguments, existing_chunks=())
        self._chunks_by_position = self.streams and _accepts(function, *arguments, ())
        if not (_accepts(function, *arguments) or self._chunks_by_name or self._chunks_by_position):
            raise ConfigurationError(f"handler {label} must take one argument, the job's state")

    def instance(self) -> Any:
        return self.target() if isinstance(self.target, type) else self.target

    def start(self, instance: Any, state: object, existing_chunks: Sequence[str] = ()) -> Any:
        function = getattr(instance, self._method) if self._method else instance
        if self._chunks_by_name:
            return function(state, existing_chunks=existing_chunks)
        return function(state, existing_chunks) if self._chunks_by_position else function(state)


def _own_config(target: Any, label: str) -> dict[str, Any]:
    if not callable(getattr(target, "config", None)):
        return {}
    if not isinstance(target, type):
        own = target.config()
    else:
        # __init__ may load a model or need a key that a dispatching process lacks.
        try:
            own = object.__new__(target).config()
        except (AttributeError, TypeError):
            own = target().config()
    if not isinstance(own, Mapping):
        raise InvalidValue(f"{label}.config() must return a dict, not {own!r:.80}")
    return options.validate(own, _CONFIG_KEYS, f"{label}.config()")


def _accepts(function: Callable[..., Any], *args: object, **kwargs: object) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError:
        return False
    return True
