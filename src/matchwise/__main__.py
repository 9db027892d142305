import sys

from matchwise.cli import main

sys.exit(main())
