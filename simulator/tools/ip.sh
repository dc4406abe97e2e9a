echo "The simulated ip does not answer: $*" >&2
exit 1
