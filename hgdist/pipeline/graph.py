"""Dask tasks that know what they depend on. `dask.delayed` takes longer to build a small slide's graph than it runs."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
from dask.task_spec import List, Task
from dask.typing import Key


@dataclass(frozen=True, eq=False)
class Node:
    task: Task
    needs: list["Node"]

    @property
    def key(self) -> Key:
        return self.task.key

    def graph(self) -> dict[Key, Task]:
        """This task and all that it depends on."""
        graph, unseen = {}, [self]
        while unseen:
            node = unseen.pop()
            if node.key not in graph:
                graph[node.key] = node.task
                unseen += node.needs
        return graph


@dataclass(frozen=True, eq=False)
class _Call:
    key: str
    function: Callable[..., Any]

    def __call__(self, *given: Any) -> Any:
        return self.function(*given)

    def __dask_tokenize__(self) -> str:
        """Or Dask hashes the slide's whole job for each task, which takes longer than scheduling it."""
        return self.key


def task(function: Callable[..., Any], *constants: Any, given: Node | list[Node] | None = None) -> Node:
    """A call whose last argument is the result, or the list of results, of the tasks in `given`."""
    key = _key(function)
    call = _Call(key, partial(function, *constants))
    if given is None:
        return Node(Task(key, call), [])
    if isinstance(given, Node):
        return Node(Task(key, call, given.task.ref()), [given])
    return Node(Task(key, call, List(*(node.task.ref() for node in given))), given)


def sealed(function: Callable[..., Any], *arguments: Any) -> Task:
    """A call with bulky arguments, which the scheduler passes on as bytes rather than unpickle and pickle again."""
    return Task(_key(function), _unseal, cloudpickle.dumps(partial(function, *arguments)))


def _key(function: Callable[..., Any]) -> str:
    return f"{function.__name__}-{uuid.uuid4().hex}"


def _unseal(call: bytes) -> Any:
    return cloudpickle.loads(call)()
