"""`hgdist submit` and `hgdist jobs`. The API is imported late, to keep `--help` quick."""

import json
import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hgdist.cli.options import Json, option

if TYPE_CHECKING:
    from hgdist.api.kubernetes import Job


Name = Annotated[str, typer.Argument(help="A name from `hgdist jobs list`.")]
Namespace = Annotated[str | None, option("NAME", "Default: the kubeconfig's.", "--namespace", "-n")]
Context = Annotated[str | None, option("NAME", "The kubeconfig's context. Default: the current one.", "--context")]
StartTimeout = Annotated[float | None, option("SECONDS", "How long pods may take to start. Default: 600.")]


def register(app: typer.Typer) -> None:
    jobs = typer.Typer(help="List, follow and cancel jobs on Kubernetes.", no_args_is_help=True)
    jobs.command("list")(list_jobs)
    jobs.command()(follow)
    jobs.command()(cancel)
    app.command()(submit)
    app.add_typer(jobs, name="jobs")


def submit(
    invocation: typer.Context,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="Such as: run COHORT --store s3://BUCKET/PREFIX")
    ],
    image: Annotated[str, option("IMAGE", "A container image with this version of hgdist.", "--image")],
    name: Annotated[str | None, option("NAME", "The job's name. Default: a new one.", "--name")] = None,
    namespace: Namespace = None,
    context: Context = None,
    workers: Annotated[str | None, option("N|MIN:MAX", "Worker pods, or an adaptive range. Default: 4.")] = None,
    cpu: Annotated[str | None, option("N", "CPUs of a worker pod, one process each. Default: 1.")] = None,
    memory: Annotated[str | None, option("SIZE", "Memory of a worker pod. Default: 4Gi a process.")] = None,
    driver_memory: Annotated[str | None, option("SIZE", "Of the scheduler, and the command. Default: 4Gi.")] = None,
    secret: Annotated[str | None, option("NAME", "A Secret whose keys become environment variables.")] = None,
    service_account: Annotated[str | None, option("NAME", "The pods' account, for cloud identities.")] = None,
    image_pull_secret: Annotated[str | None, option("NAME", "A Secret for a private registry.")] = None,
    env: Annotated[list[str] | None, option("KEY=VALUE", "A variable that is not secret. Repeatable.")] = None,
    node_selector: Annotated[list[str] | None, option("KEY=VALUE", "A label that nodes must have. Repeatable.")] = None,
    tolerations: Annotated[
        list[str] | None, option("KEY[=VALUE][:EFFECT]", "A taint to tolerate. Repeatable.", "--toleration")
    ] = None,
    operator_namespace: Annotated[str | None, option("NAME", "The Dask operator's. Default: dask-operator.")] = None,
    start_timeout: StartTimeout = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's name and return at once.")] = False,
    keep: Annotated[bool, typer.Option(help="Keep the job's record and log when it ends.")] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the manifests. Needs no cluster.")] = False,
) -> None:
    """Run an hgdist command on Kubernetes, follow it, and exit with its status."""
    from hgdist.api import kubernetes

    _check_usage(invocation, command[1:] if command[0] == "hgdist" else command)
    job = kubernetes.submit(**invocation.params)
    if detach and not dry_run:
        typer.echo(job.name)
    _finish(job)


def list_jobs(
    namespace: Namespace = None,
    context: Context = None,
    as_json: Json = False,
) -> None:
    """List the jobs of a namespace, oldest first."""
    from hgdist.api import kubernetes

    jobs = kubernetes.list_jobs(namespace=namespace, context=context)
    if as_json:
        typer.echo(json.dumps({"jobs": [{k: v for k, v in asdict(job).items() if k != "output"} for job in jobs]}))
        return
    rows = [(job.name, job.state, job.created, shlex.join(job.command)) for job in jobs]
    width = max([4, *(len(job.name) for job in jobs)])
    for name, state, created, command in [("NAME", "STATE", "CREATED", "COMMAND"), *rows]:
        typer.echo(f"{name:{width}}  {state:9}  {created:20}  {command}")


def follow(
    name: Name, namespace: Namespace = None, context: Context = None, start_timeout: StartTimeout = None
) -> None:
    """Show a job's progress and output, and exit with its status."""
    from hgdist.api import kubernetes

    _finish(kubernetes.follow_job(name, namespace=namespace, context=context, start_timeout=start_timeout))


def cancel(name: Name, namespace: Namespace = None, context: Context = None) -> None:
    """Remove a job, running or finished. What it wrote to the store stays."""
    from hgdist.api import kubernetes

    kubernetes.cancel_job(name, namespace=namespace, context=context)
    typer.echo(f"Removed {name}.")


def _check_usage(invocation: typer.Context, words: list[str]) -> None:
    """Parse the job's command here, so that a mistyped option costs no cluster."""
    root: Any = invocation.find_root()
    name, command, arguments = root.command.resolve_command(root, list(words or [""]))
    command.make_context(name, arguments, parent=root)


def _finish(job: "Job") -> None:
    typer.echo(job.output, nl=False)
    if job.exit_status:
        typer.echo(f"{job.name} ended with status {job.exit_status}.", err=True)
        raise typer.Exit(job.exit_status)
