#!/bin/sh
# seal.sh NM OBJCOPY SET COMPILER ARGUMENT...
#
# Compiles a file of the compiled runtime, and gives its inline functions, its templates' instantiations and the
# constants that point to them names that end in .tenon_SET. Of several copies under one name, a linker keeps any one.
# Sealed, the copy for AVX-512 can't take the place of the baseline's, nor can a user's unoptimised copy replace ours.
#
# These keep their names: the library's entries, what is written to, since a process has only one of that, and the
# identities of types.

set -eu
nm=$1 objcopy=$2 set=$3
shift 3
for tool in "$nm" "$objcopy"; do
  command -v "$tool" >/dev/null || { echo "Tenon's compiled runtime needs nm and objcopy: install binutils" >&2 && exit 1; }
done
"$@"
while [ "$1" != -o ]; do shift; done
object=$2
trap 'rm -f "$object" "$object.symbols" "$object.names"' EXIT

"$nm" --format=sysv --defined-only "$object" >"$object.symbols"
case $set in avx*)
  if grep -q '^_GLOBAL__sub_I\|^__cxx_global_var_init' "$object.symbols"; then
    echo "$object has code that runs when a program starts, on any processor" >&2
    exit 1
  fi
  ;;
esac
# The fields are the name, the value, the class and, last, the section. The class n is that of a group's signature.
awk -F ' *[|] *' -v set="$set" '
  $3 !~ /^[WVun]$/ || $1 !~ /^_Z/ || $1 ~ /^_ZT[IS]/ { next }
  $1 ~ /^_ZN5tenon6detail8compiled(5entry|13entry_for_set|13make_executor|26link_the_library_built_for)I/ { next }
  $1 ~ /^_ZNK?5tenon6detail(14observed_calls8pass_for|15quantizing_pass)I/ { next }
  $NF ~ /^[.]t?(data|bss)/ && $NF !~ /^[.]data[.]rel[.]ro/ { next }
  { print $1, $1 ".tenon_" set }' "$object.symbols" >"$object.names"
[ ! -s "$object.names" ] || "$objcopy" --redefine-syms="$object.names" "$object"
trap 'rm -f "$object.symbols" "$object.names"' EXIT
