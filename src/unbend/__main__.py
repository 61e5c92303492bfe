"""`python -m unbend` is the `unbend` command."""

from unbend.cli import main

raise SystemExit(main())
