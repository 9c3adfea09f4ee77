from sipts_cli.main import main

main()
