from mulligan.orchestrator.cli import main

main()
