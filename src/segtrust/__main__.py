from segtrust.cli import main

main()
