import signal

# A shell starts its background jobs deaf to Ctrl-C, and the tests of it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
