// Declarations from the C++ standard library, visible in every C++ file.
extern std::istream cin;
extern std::ostream cout, cerr, clog;

// Qt macros whose arguments are not expressions.
#define SIGNAL(signature) #signature
#define SLOT(signature) #signature
#define Q_ARG(type, value) (value)
#define Q_D(type) auto d = d_func()
#define QFETCH(type, name) type name = __fetch()
