/* Declarations from system headers, visible in every file unless the project defines the same name.
   The target is LP64 Linux. A struct that ends with `__unknown_fields rest;` is listed only in part. */
#define __GNUC__ 12
#define __linux__ 1
#define __unix__ 1
#define __STDC__ 1
#define __STDC_VERSION__ 201112L

/* Limits */
#define CHAR_BIT 8
#define CHAR_MIN (-128)
#define CHAR_MAX 127
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-2147483647 - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-9223372036854775807L - 1)
#define LONG_MAX 9223372036854775807L
#define ULONG_MAX 18446744073709551615UL
#define LLONG_MIN LONG_MIN
#define LLONG_MAX LONG_MAX
#define ULLONG_MAX ULONG_MAX
#define INT8_MIN (-128)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT16_MIN (-32768)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT32_MIN (-2147483647 - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT64_MIN (-9223372036854775807L - 1)
#define INT64_MAX 9223372036854775807L
#define UINT64_MAX 18446744073709551615UL
#define SIZE_MAX 18446744073709551615UL
#define SSIZE_MAX LONG_MAX
#define PTRDIFF_MAX LONG_MAX
#define UINTPTR_MAX ULONG_MAX
#define U8_MAX 255
#define U16_MAX 65535
#define U32_MAX 4294967295U
#define RAND_MAX 2147483647
#define BUFSIZ 8192
#define PATH_MAX 4096
#define MAXPATHLEN 4096
#define FILENAME_MAX 4096
#define NAME_MAX 255
#define MAX_PATH 260
#define INET_ADDRSTRLEN 16
#define INET6_ADDRSTRLEN 46
#define MD5_DIGEST_LENGTH 16
#define SHA_DIGEST_LENGTH 20
#define SHA256_DIGEST_LENGTH 32

/* Error numbers */
#define EPERM 1
#define ENOENT 2
#define EINTR 4
#define EIO 5
#define ENXIO 6
#define E2BIG 7
#define EBADF 9
#define EAGAIN 11
#define EWOULDBLOCK 11
#define ENOMEM 12
#define EACCES 13
#define EFAULT 14
#define EBUSY 16
#define EEXIST 17
#define ENODEV 19
#define ENOTDIR 20
#define EISDIR 21
#define EINVAL 22
#define ENOTTY 25
#define EFBIG 27
#define ENOSPC 28
#define EPIPE 32
#define ERANGE 34
#define ENAMETOOLONG 36
#define ENOSYS 38
#define ENODATA 61
#define EPROTO 71
#define EBADMSG 74
#define EOVERFLOW 75
#define EMSGSIZE 90
#define EOPNOTSUPP 95
#define ENOTSUP 95
#define ECONNRESET 104
#define ENOBUFS 105
#define ENOTCONN 107
#define ETIMEDOUT 110
#define EINPROGRESS 115
#define ERESTARTSYS 512
#define ENOIOCTLCMD 515
#define EPROBE_DEFER 517
#define ENOTSUPP 524

/* Flags and results */
#define EOF (-1)
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define STDIN_FILENO 0
#define STDOUT_FILENO 1
#define STDERR_FILENO 2
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2
#define F_OK 0
#define X_OK 1
#define W_OK 2
#define R_OK 4
#define O_RDONLY 0
#define O_WRONLY 1
#define O_RDWR 2
#define O_CREAT 0x40
#define O_EXCL 0x80
#define O_TRUNC 0x200
#define O_APPEND 0x400
#define O_NONBLOCK 0x800
#define O_DIRECTORY 0x10000
#define O_NOFOLLOW 0x20000
#define O_CLOEXEC 0x80000
#define TRUE 1
#define FALSE 0
#define MAP_FAILED ((void *)-1)
#define INVALID_HANDLE_VALUE ((void *)-1)
#define INVALID_SOCKET (-1)
#define SOCKET_ERROR (-1)
#define SQLITE_OK 0

/* Format strings */
#define PRId8 "d"
#define PRIu8 "u"
#define PRIx8 "x"
#define PRId16 "d"
#define PRIu16 "u"
#define PRIx16 "x"
#define PRId32 "d"
#define PRIu32 "u"
#define PRIx32 "x"
#define PRId64 "ld"
#define PRIu64 "lu"
#define PRIx64 "lx"
#define PRIi64 "li"
#define PRIX32 "X"
#define PRIX64 "lX"
#define PRIdMAX "jd"
#define PRIuMAX "ju"
#define PRIuPTR "lu"
#define PRIxPTR "lx"
#define SCNu16 "hu"
#define SCNd32 "d"
#define SCNu32 "u"
#define SCNd64 "ld"
#define SCNu64 "lu"
#define SCNx64 "lx"
#define KERN_CRIT ""
#define KERN_ERR ""
#define KERN_WARNING ""
#define KERN_NOTICE ""
#define KERN_INFO ""
#define KERN_DEBUG ""
#define KERN_CONT ""

/* Annotations */
#define __attribute__(attributes)
#define __declspec(attributes)
#define __extension__
#define __user
#define __iomem
#define __rcu
#define __percpu
#define __force
#define __init
#define __exit
#define __maybe_unused
#define __always_unused
#define __must_check
#define __read_mostly
#define __cdecl
#define __stdcall
#define WINAPI
#define APIENTRY
#define CALLBACK
#define _In_
#define _In_opt_
#define _In_z_
#define _Out_
#define _Out_opt_
#define _Inout_
#define _Inout_opt_
#define _Outptr_
#define _In_reads_(count)
#define _In_reads_bytes_(size)
#define _Out_writes_(count)
#define _Out_writes_bytes_(size)
#define _Use_decl_annotations_
#define G_GNUC_UNUSED
#define G_BEGIN_DECLS
#define G_END_DECLS
#define Q_OBJECT
#define Q_GADGET
#define Q_INVOKABLE
#define Q_EMIT
#define Q_SLOTS
#define Q_DECL_OVERRIDE
#define Q_DECL_NOEXCEPT
#define Q_PROPERTY(...)
#define Q_ENUM(type)
#define Q_DISABLE_COPY(type)

/* Helper macros */
#define __builtin_expect(condition, expected) (condition)
#define likely(condition) (condition)
#define unlikely(condition) (condition)
#define G_LIKELY(condition) (condition)
#define G_UNLIKELY(condition) (condition)
#define Q_LIKELY(condition) (condition)
#define Q_UNLIKELY(condition) (condition)
#define WARN_ON(condition) (condition)
#define WARN_ON_ONCE(condition) (condition)
#define Q_UNUSED(name) (void)(name);
#define va_arg(list, type) ((type)__next_argument(list))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)
#define min_t(type, a, b) MIN((type)(a), (type)(b))
#define max_t(type, a, b) MAX((type)(a), (type)(b))
#define clamp_t(type, value, low, high) min_t(type, max_t(type, value, low), high)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ARRAYSIZE(array) ARRAY_SIZE(array)
#define _countof(array) ARRAY_SIZE(array)
#define G_N_ELEMENTS(array) ARRAY_SIZE(array)
#define READ_ONCE(object) (object)
#define WRITE_ONCE(object, value) ((object) = (value))
#define __free(function) __attribute__((cleanup(function)))
#define g_autofree __attribute__((cleanup(g_free)))
#define struct_size(pointer, member, count) __struct_size(count)
#define getyx(window, y, x) ((y) = getcury(window), (x) = getcurx(window))
#define getbegyx(window, y, x) ((y) = getbegy(window), (x) = getbegx(window))
#define getmaxyx(window, y, x) ((y) = getmaxy(window), (x) = getmaxx(window))
#define getparyx(window, y, x) ((y) = getpary(window), (x) = getparx(window))
#define TEXT(literal) literal
#define container_of(pointer, type, member) ((type *)__container_of(pointer))
#define list_entry(pointer, type, member) container_of(pointer, type, member)
#define list_for_each_entry(item, head, member) for (item = __list_next(head); __list_has(item); item = __list_next(item))
#define list_for_each_entry_safe(item, next, head, member) \
    for (item = __list_next(head); next = __list_next(item), __list_has(item); item = next)
#define get_user(object, source) get_user(&(object), source, sizeof(object))
#define spin_lock_irqsave(lock, flags) ((flags) = 0, spin_lock(lock))
#define raw_spin_lock_irqsave(lock, flags) ((flags) = 0, raw_spin_lock(lock))
#define g_return_if_fail(condition) do { if (!(condition)) return; } while (0)
#define g_return_val_if_fail(condition, value) do { if (!(condition)) return (value); } while (0)
#define g_new(type, count) ((type *)g_malloc_n(count, sizeof(type)))
#define g_new0(type, count) ((type *)g_malloc0_n(count, sizeof(type)))
#define ZeroMemory(buffer, size) memset(buffer, 0, size)
#define CopyMemory(destination, source, size) memcpy(destination, source, size)
#define SUCCEEDED(status) ((int)(status) >= 0)
#define FAILED(status) ((int)(status) < 0)

/* POSIX types */
typedef int pid_t, errno_t, sig_atomic_t;
typedef long off_t, off64_t, loff_t, time_t, clock_t, intmax_t;
typedef unsigned char u_char, u_int8_t;
typedef unsigned short u_short, u_int16_t, in_port_t, sa_family_t;
typedef unsigned int u_int, u_int32_t, uid_t, gid_t, mode_t, socklen_t, in_addr_t;
typedef unsigned long u_long, u_int64_t, uintmax_t, rsize_t, ino_t;
struct dirent { char d_name[256]; __unknown_fields rest; };
struct sockaddr_un { sa_family_t sun_family; char sun_path[108]; };
struct timeval { time_t tv_sec; long tv_usec; };
struct timespec { time_t tv_sec; long tv_nsec; };
struct stat { mode_t st_mode; uid_t st_uid; off_t st_size; __unknown_fields rest; };
struct passwd { char *pw_name; char *pw_dir; uid_t pw_uid; gid_t pw_gid; __unknown_fields rest; };

/* Kernel, GLib and Qt types */
typedef signed char s8, __s8, gint8, qint8;
typedef unsigned char u8, __u8, guchar, guint8, uchar, quint8;
typedef short s16, __s16, gshort, gint16, qint16;
typedef unsigned short u16, __u16, __le16, __be16, gushort, guint16, ushort, quint16;
typedef int s32, __s32, gint, gint32, gboolean, qint32;
typedef unsigned int u32, __u32, __le32, __be32, gfp_t, guint, guint32, uint, quint32;
typedef long s64, __s64, glong, gint64, gssize, qint64, qsizetype;
typedef unsigned long u64, __u64, __le64, __be64, gulong, guint64, gsize, ulong, quint64;
typedef char gchar;
typedef void *gpointer;
typedef const void *gconstpointer;

/* Win32 types. SOCKET is signed here, so that it holds the -1 with which the model of `socket` fails. */
typedef char CHAR, *LPSTR;
typedef const char *LPCSTR;
typedef wchar_t WCHAR, *LPWSTR;
typedef const wchar_t *LPCWSTR;
typedef unsigned char BYTE, UCHAR, BOOLEAN, *LPBYTE;
typedef unsigned short WORD, USHORT;
typedef int BOOL, INT, LONG, HRESULT, NTSTATUS;
typedef unsigned int UINT, ULONG, DWORD, *LPDWORD;
typedef long LONGLONG, LONG_PTR, SOCKET;
typedef unsigned long ULONGLONG, ULONG_PTR, DWORD_PTR, SIZE_T;
typedef void *HANDLE, *PVOID, *LPVOID;
