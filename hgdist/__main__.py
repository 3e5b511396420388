from hgdist.cli import main

main()
