"""Dask tasks that know what they depend on. `dask.delayed` takes longer to build a small slide's graph than it runs."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle
from dask.local import get_sync
from dask.task_spec import List, Task, TaskRef
from dask.typing import Key


@dataclass(frozen=True, eq=False)
class Node:
    key: str
    call: tuple[Any, ...]
    """A function and its first arguments."""
    given: "Node | list[Node] | None"

    def graph(self) -> dict[Key, Task]:
        """This task and all that it depends on, for a cluster.

        Calls travel as bytes, so the scheduler never imports the pipeline. What they share is pickled once.
        """
        nodes = self._with_ancestors()
        parts = {id(part): part for node in nodes for part in node.call}
        pickled = {identity: cloudpickle.dumps(part) for identity, part in parts.items()}
        return {node.key: node._task(_run_pickled, tuple(pickled[id(part)] for part in node.call)) for node in nodes}

    def compute_here(self) -> Any:
        return get_sync({node.key: node._task(_run, node.call) for node in self._with_ancestors()}, self.key)

    def _task(self, run: Callable[..., Any], call: tuple[Any, ...]) -> Task:
        function = _Call(self.key, run, call)
        if isinstance(self.given, list):
            return Task(self.key, function, List(*(TaskRef(node.key) for node in self.given)))
        return Task(self.key, function, TaskRef(self.given.key)) if self.given else Task(self.key, function)

    def _with_ancestors(self) -> list["Node"]:
        found, unseen = {}, [self]
        while unseen:
            node = unseen.pop()
            if node.key not in found:
                found[node.key] = node
                unseen += [node.given] if isinstance(node.given, Node) else node.given or []
        return list(found.values())


def task(function: Callable[..., Any], *constants: Any, given: Node | list[Node] | None = None) -> Node:
    """A call whose last argument is the result, or the list of results, of the tasks in `given`."""
    return Node(f"{function.__name__}-{uuid.uuid4().hex}", (function, *constants), given)


@dataclass(frozen=True, eq=False)
class _Call:
    key: str
    run: Callable[..., Any]
    call: tuple[Any, ...]

    def __call__(self, *given: Any) -> Any:
        return self.run(self.call, given)

    def __dask_tokenize__(self) -> str:
        """Or Dask hashes the slide's whole job for each task, which takes longer than scheduling it."""
        return self.key


def _run(call: tuple[Any, ...], given: tuple[Any, ...]) -> Any:
    function, *constants = call
    return function(*constants, *given)


def _run_pickled(call: tuple[bytes, ...], given: tuple[Any, ...]) -> Any:
    return _run(tuple(map(cloudpickle.loads, call)), given)
