#!/bin/sh
# Takes a configuration file, a command of the registry, or any other program.
case $1 in
*.yaml | *.yml) set -- registry serve "$@" ;;
serve | garbage-collect | help | -*) set -- registry "$@" ;;
esac
exec "$@"
