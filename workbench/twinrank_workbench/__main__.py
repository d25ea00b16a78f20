from twinrank_workbench.cli import main

raise SystemExit(main())
