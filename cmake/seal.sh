#!/bin/sh
# seal.sh NM OBJCOPY OBJDUMP SET COMPILER ARGUMENT...
#
# Compiles a file of the compiled runtime, and gives its inline functions, its templates' instantiations and the
# constants that point to them names that end in .tenon_SET. Of several copies under one name, a linker keeps any one.
# Sealed, the copy for AVX-512 can't take the place of the baseline's, nor can a user's unoptimised copy replace ours.
#
# These keep their names: the library's entries, what is written to, since a process has only one of that, and the
# identities of types.

set -eu
nm=$1 objcopy=$2 objdump=$3 set=$4
shift 4
for tool in "$nm" "$objcopy"; do
  command -v "$tool" >/dev/null || { echo "Tenon's compiled runtime needs nm and objcopy: install binutils" >&2 && exit 1; }
done
"$@"
while [ "$1" != -o ]; do shift; done
object=$2
trap 'rm -f "$object" "$object.symbols" "$object.sections" "$object.names"' EXIT

"$nm" --format=sysv --defined-only "$object" >"$object.symbols"
case $set in avx*)
  if grep -q '^_GLOBAL__sub_I\|^__cxx_global_var_init' "$object.symbols"; then
    echo "$object has code that runs when a program starts, on any processor" >&2
    exit 1
  fi
  ;;
esac

# Lists the names of which a linker keeps one copy, but for those of variables.
case $object in
*.obj)
  # In COFF each has a section KIND$NAME, and so have its tables for unwinding and any pointer to it.
  "$objdump" --section-headers --wide "$object" | awk '/LINK_ONCE/ { print $2 }' >"$object.sections"
  sed -n '/^[.]\(data\|bss\|tls\)/d; s/.*[$]//p' "$object.sections" | sort -u
  ;;
*)
  # The fields are the name, the value, the class and, last, the section. The class n is that of a group's signature.
  : >"$object.sections"
  awk -F ' *[|] *' '$3 ~ /^[WVun]$/ && ($NF !~ /^[.]t?(data|bss)/ || $NF ~ /^[.]data[.]rel[.]ro/) { print $1 }' "$object.symbols"
  ;;
esac | awk -v set="$set" '
  !/^_Z/ || /^_ZT[IS]/ { next }
  /^_ZN5tenon6detail8compiled(5entry|13entry_for_set|13make_executor|26link_the_library_built_for)I/ { next }
  /^_ZNK?5tenon6detail(14observed_calls8pass_for|15quantizing_pass)I/ { next }
  { print $1, $1 ".tenon_" set }' >"$object.names"
if [ -s "$object.names" ]; then
  awk -v set="$set" '
    NR == FNR { sealed[$1] = 1; next }
    { name = $1; sub(/.*[$]/, "", name); points = sub(/^[.]refptr[.]/, "", name) }
    !(name in sealed) { next }
    points { print "--redefine-sym .refptr." name "=.refptr." name ".tenon_" set }
    { print "--rename-section " $1 "=" $1 ".tenon_" set }' "$object.names" "$object.sections" >"$object.symbols"
  "$objcopy" --redefine-syms="$object.names" "@$object.symbols" "$object"
fi
trap 'rm -f "$object.symbols" "$object.sections" "$object.names"' EXIT
