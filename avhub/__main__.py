from avhub.cli.app import main

main()
