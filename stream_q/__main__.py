from stream_q.cli.main import main

main()
