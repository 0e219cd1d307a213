/* The folders of which only a part is shown, since the rest is no program's. See `host_options.shown`. */
#include "supervisor/view/view.h"

// clang-format off
static const char *const of_etc[] = {
	/* The C library, and the system's identity */
	"ld.so.*", "ld-musl-*", "nsswitch.conf", "passwd", "group", "host.conf", "gai.conf", "services",
	"protocols", "networks", "rpc", "ethertypes", "netconfig", "localtime", "timezone", "locale.*",
	"default/locale", "mtab", "*-release", "*_version", "issue", "shells", "login.defs", "alternatives",
	/* Certificates and cryptography */
	"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls", "pki/java",
	"ca-certificates*", "crypto-policies", "gnutls", "gcrypt", "gss", "pkcs11", "ssh/ssh_config",
	/* Shells and terminals */
	"profile", "bash.bashrc", "bashrc", "bash", "zsh", "fish", "inputrc", "terminfo", "vim", "nanorc",
	"manpath.config", "man_db.conf", "groff",
	/* Types, fonts and documents */
	"mime.types", "mailcap", "magic", "magic.mime", "fonts", "papersize", "paperspecs", "xml", "sgml",
	"texmf", "ghostscript", "ImageMagick-*", "libreoffice", "X11", "gtk-*", "glvnd", "vulkan", "OpenCL",
	"chromium*", "firefox*", "matplotlibrc",
	/* Languages and their tools */
	"python*", "pypy*", "pip.conf", "jupyter", "ipython", "perl", "ruby*", "php*", "R", "octave*",
	"julia", "lua*", "tcltk", "java*", ".java", "maven/m2.conf", "maven/logging", "groovy", "mono",
	"dotnet", "fpc*", "fppkg*", "gnucobol", "ocaml*", "ghc*", "emacs", "gdb", "gprofng.rc", "clang*",
	"openmpi", "hwloc", "dpkg", "rpm", "docutils", "asciidoc", "racket", "sbclrc", "common-lisp",
	"erlang", "postgresql-common", NULL,
};

/* Images put their application in these. */
static const char *const of_usr[] = {
	"!src", "!app", "!local/src", "!local/app", "!local/var", "!local/www", "!share/nginx", "*", NULL,
};

static const char *const of_venv[] = {
	"pyvenv.cfg", "bin", "include", "share", "man", "etc/jupyter", "lib/python*", "lib/pypy*",
	"lib/*.so*", "lib/*.a", "lib/pkgconfig", "lib/cmake", "lib/node_modules", "lib64/python*",
	"lib64/pypy*", "lib64/*.so*", NULL,
};

static const char *const of_package[] = {
	"bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "boot", "conf/logging", NULL,
};
// clang-format on

const char *const *view_patterns_of(enum view_part part)
{
	static const char *const *const lists[VIEW_PART_COUNT] = {[PART_OF_ETC] = of_etc,
								  [PART_OF_USR] = of_usr,
								  [PART_OF_VENV] = of_venv,
								  [PART_OF_PACKAGE] = of_package};
	return lists[part];
}
