#!/bin/sh
# Usage: tools/drivers/avx512.sh [CASE_RANGE [CPU_MODEL]]
# Runs the host backend's tests with AVX-512 on any x86-64 machine. qemu does not emulate those
# instructions, so this boots Linux in Bochs with the tests as its only program. The default
# model has VNNI, and corei7_skylake_x does not.
set -eu
cd "$(dirname "$0")/../.."
. tools/setup.sh
install_packages check bochs bochs-term bochsbios vgabios busybox-static isolinux syslinux-common xorriso cpio
set_up_project -Dtests=enabled
test_program=$PWD/build/tests/library-tests
mkdir -p build-avx512/iso
cd build-avx512

if [ ! -f iso/linux ]; then
    apt-get -qq -o APT::Sandbox::User="$(id -un)" download \
        "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')"
    dpkg-deb --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >linux
    mv linux iso
fi

rm -rf root serial.log
mkdir -p root/tmp root/proc root/dev
cp /bin/busybox "$test_program" root
ldd "$test_program" | grep -o '/[^ ]*' | xargs cp --parents -L -t root
cat >root/init <<END
#!/busybox sh
/busybox mount -t proc proc /proc
/busybox mount -t devtmpfs dev /dev
CLMLP_DEVICE=host CLMLP_HOST_ISA=avx512 CLMLP_TEST_CASES=${1:-0-99} CK_TIMEOUT_MULTIPLIER=100 \
    /library-tests differential functions host
echo "exit status \$?"
/busybox sleep 1
/busybox poweroff -f
END
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >iso/initrd

cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso
# Bochs 2.7 misreports the size of the compacted XSAVE area, and Linux would then disable AVX.
echo 'default /linux initrd=/initrd console=ttyS0,115200 loglevel=1 mitigations=off clearcpuid=xsaves,xsavec' >iso/isolinux.cfg
xorriso -as mkisofs -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso 2>/dev/null
cat >bochsrc <<END
cpu: model=${2:-corei7_icelake_u}, ips=200000000
megs: 1024
display_library: term
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.log
speaker: enabled=0
sound: driver=dummy
log: bochs.log
panic: action=fatal
END
# Debian's Bochs starts in its debugger, and exits with 1 when the guest powers off.
echo continue | TERM=vt100 bochs -q -f bochsrc >/dev/null 2>&1 || true
tr -d '\r' <serial.log
grep -q '^exit status 0' serial.log
