"""`rota completion`."""

from argparse import Namespace

import shtab

from rota.cli.options import Commands, add_command
from rota.cli.parsing import build_parser


def register(commands: Commands) -> None:
    parser = add_command(commands, "completion", _completion, store=False, json=False)
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def _completion(options: Namespace) -> None:
    """Print a script that completes Rota's commands and flags in a shell.

    rota completion bash > ~/.local/share/bash-completion/completions/rota
    rota completion zsh > ~/.zfunc/_rota
    rota completion fish > ~/.config/fish/completions/rota.fish
    """
    print(shtab.complete(build_parser(), shell=options.shell))
