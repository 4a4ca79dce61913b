from earbench.cli.main import main

raise SystemExit(main())
