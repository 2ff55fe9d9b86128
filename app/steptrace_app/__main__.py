from steptrace_app.cli.main import main

main()
