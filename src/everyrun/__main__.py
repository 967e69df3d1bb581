from everyrun.cli import main

main()
