from gridburst.cli.main import main

main()
