"""A family's choice among methods that give the same answer, which tests may overrule."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Generic, ParamSpec, TypeVar

Shape = ParamSpec("Shape")
Route = TypeVar("Route")


class RouteChoice(Generic[Shape, Route]):
    """Decorates a `choose_route`: a pure function of the problem's shape, never of the machine."""

    def __init__(self, choose: Callable[Shape, Route]) -> None:
        functools.update_wrapper(self, choose)
        self._choose = choose

    def __call__(self, *args: Shape.args, **kwargs: Shape.kwargs) -> Route:
        return self._choose(*args, **kwargs)

    @contextlib.contextmanager
    def forced(self, route: Route) -> Iterator[None]:
        """Answer `route` in every thread, whatever the shape."""
        outer = self._choose
        self._choose = lambda *args, **kwargs: route
        try:
            yield
        finally:
            self._choose = outer
