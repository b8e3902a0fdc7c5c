import sys

from noctule.edge.cli import main

sys.exit(main())
