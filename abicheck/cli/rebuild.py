import click


@click.command()
def rebuild():
    pass
