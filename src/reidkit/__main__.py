from reidkit.cli import main

main()
