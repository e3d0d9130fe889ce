from heldout.cli import command

command()
