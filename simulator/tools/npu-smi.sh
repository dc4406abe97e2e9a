# Every query that the server answers has a reply file, so what is left is a wrong argument.
case "$*" in
"info -t spod-info -i "*) printf 'Invalid card id.\nError parameter of -i\n' ;;
*) echo 'Error parameter of -t' ;;
esac
echo 'Usage: npu-smi info <watch|proc|-h|-m|-l|-t type> [Options...]'
exit 215
