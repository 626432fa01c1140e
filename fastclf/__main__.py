"""`python -m fastclf`."""

from fastclf._cli.commands import main

if __name__ == "__main__":
    main()
