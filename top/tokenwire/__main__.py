"""`python -m tokenwire`, which is the `tokenwire` command."""

from importlib.util import find_spec

if __name__ == "__main__":
    if not find_spec("tokenwire.cli"):
        raise SystemExit("the command needs tokenwire, and only tokenwire-client is installed")
    from tokenwire.cli import main

    main()
