"""The `prefixledger` command. Each subcommand is the `command` of the module named after it."""

import keyword
from importlib import import_module
from typing import Any

import click

from prefixledger.cli.output import echo
from prefixledger.documents import tokens
from prefixledger.errors import BadInput, RegistryError

COMMANDS = (
    *("run", "lint", "diff", "audit", "cost"),
    *("push", "pull", "propose", "approve", "release", "rollback", "import"),
    *("ingest", "report"),
)


class _LazyCommandGroup(click.Group):
    """Imports only the command that runs, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        return import_module(f"{__name__}.{name}{'_' * keyword.iskeyword(name)}").command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] in ("lint", "diff"):
            tokens.warm_up_tokenizer()
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when a reader such as `head` has had enough.
        except (BadInput, OSError, RegistryError) as error:
            echo(f"Error: {error}", err=True)
            ctx.exit(1 if isinstance(error, RegistryError) else 2)


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
def main() -> None:
    """Version, check and release prompt prefixes, and see what they cost.

    Exit status: 0 done, 1 lint errors or a refusal, 2 bad input.
    """
