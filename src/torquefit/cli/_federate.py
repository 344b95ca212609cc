from typer import Typer

from torquefit.cli import _federate_deploy, _federate_exact, _federate_simulate

app = Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="""Learn one model across sites, without moving their logs.

    Example: torquefit federate merge arm.urdf north.tsum south.tsum -o out/
    """,
)
for part in (_federate_exact, _federate_simulate, _federate_deploy):
    for command in part.COMMANDS:
        app.command()(command)
