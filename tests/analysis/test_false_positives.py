"""Correct programs, each of which uses an idiom that resembles a flaw."""

import pytest
from flaw_markers import assert_marked_findings

C_PROGRAMS = {
    "byte-read-as-signed-and-unsigned": """
        void mark_bytes(const char *text) {
            char seen[256];
            for (; *text; text++) seen[*(const unsigned char *)text] = 1;
            consume(seen);
        }
    """,
    "high-bits-of-index-are-tested": """
        int table[64];
        int look_up(const unsigned char *data) { int tag = data[0]; return (tag & 0xc0) == 0 ? table[tag] : 0; }
    """,
    "partial-allocation-is-undone": """
        char **create_rows(int count) {
            char **rows = malloc(count * sizeof *rows);
            if (!rows) return NULL;
            for (int index = 0; index < count; index++) {
                rows[index] = malloc(8);
                if (!rows[index]) {
                    for (--index; index >= 0; index--) free(rows[index]);
                    free(rows);
                    return NULL;
                }
            }
            return rows;
        }
    """,
    "macro-opens-blocks-that-a-later-macro-closes": """
        #define START_TEST(name) static void name(void) { begin_test(); {
        #define END_TEST } }
        START_TEST(test_sum) { check_sum(1, 2); }
        END_TEST
    """,
    "finally-block-frees": """
        int fill_buffer(void) {
            char *buffer = malloc(8);
            if (!buffer) return -1;
            __try { if (get_mode()) return 1; buffer[0] = 0; }
            __finally { free(buffer); }
            return 0;
        }
    """,
    "byte-swapped-field-checked-by-callee": """
        struct message { uint16_t length; char data[64]; };
        static int is_valid(const struct message *message) { return ntohs(message->length) <= 64; }
        void copy_payload(const struct message *message) {
            char payload[64];
            if (!is_valid(message)) return;
            memcpy(payload, message->data, ntohs(message->length));
            consume(payload);
        }
    """,
    "curses-macro-assigns-its-arguments": """
        int get_area(WINDOW *window) { int height, width; getmaxyx(window, height, width); return height * width; }
    """,
    "prefixed-feature-switch": """
        long parse_number(const char *text) {
            long number;
        #ifdef APP__HAVE_STRTOL
            number = strtol(text, NULL, 10);
        #endif
            return number;
        }
    """,
    "assertion-macro-with-operator-argument": """
        #define assert_relation(left, relation, right) if (!((left) relation (right))) abort()
        void run(int count) { assert_relation(count, <, 3); }
    """,
    "unknown-for-each-macro-frees-its-cursor": """
        struct job { struct job *next; int id; };
        void clear_jobs(struct queue *queue) {
            struct job *job, *next;
            queue_for_each_safe(job, next, queue) {
                log_id(job->id);
                free(job);
            }
        }
    """,
    "removal-through-back-pointer": """
        struct job { struct job *next, **back; };
        struct queue { struct job *first; };
        void clear_jobs(struct queue *queue) {
            struct job *job;
            while ((job = queue->first) != NULL) {
                if (job->next) job->next->back = job->back;
                *job->back = job->next;
                free(job);
            }
        }
    """,
    "address-of-first-array-plus-offset": """
        struct header { char magic[4]; char body[60]; };
        void clear_body(struct header *header) { memset((char *)&header->magic + 4, 0, 60); }
    """,
    "bit-test-and-complement-test": """
        void run(unsigned flags) {
            char *buffer = NULL;
            if (flags & 4) buffer = malloc(8);
            if (~flags & 4) return;
            free(buffer);
        }
    """,
    "correlated-fields": """
        struct options { int is_wide, column_count; };
        int get_width(struct options *options) {
            int width;
            if (options->is_wide) width = 132;
            if (options->column_count > 80) return width;
            return 80;
        }
    """,
    "condition-saved-in-flag": """
        int get_width(int mode) {
            int width, is_wide = mode > 1;
            if (is_wide) width = 132;
            return mode > 1 ? width : 80;
        }
    """,
    "strchr-for-terminator": """
        void append_slash(char *path) { char *end = strchr(path, 0); end[0] = '/'; end[1] = 0; }
    """,
    "repeated-strrchr": """
        int get_suffix(const char *name) {
            if (strrchr(name, '.') == NULL) return 0;
            return strrchr(name, '.')[1];
        }
    """,
    "unknown-fatal-ends-block": """
        char *create_buffer(void) {
            char *buffer = malloc(8);
            if (buffer == NULL) { fatal("out of memory"); }
            buffer[0] = 0;
            return buffer;
        }
    """,
    "unknown-error-ends-block": """
        char *create_buffer(void) {
            char *buffer = malloc(8);
            if (buffer == NULL) { error("out of memory"); }
            buffer[0] = 0;
            return buffer;
        }
    """,
    "unknown-fail-if": """
        char *create_buffer(void) {
            char *buffer = malloc(8);
            fail_if(buffer == NULL);
            buffer[0] = 0;
            return buffer;
        }
    """,
    "close-retried-on-eintr": """
        void close_descriptor(int descriptor) {
            int result;
            do { result = close(descriptor); } while (result == -1 && errno == EINTR);
        }
    """,
    "row-by-row-fill": """
        char *create_image(size_t width, size_t height) {
            char *pixels = malloc(width * height);
            if (!pixels) return NULL;
            for (size_t row = 0; row < height; row++)
                for (size_t column = 0; column < width; column++) pixels[row * width + column] = 0;
            return pixels;
        }
    """,
    "isspace-loop-over-duplicate": """
        void print_trimmed(const char *text) {
            char *copy = strdup(text), *cursor = copy;
            if (!copy) return;
            while (isspace((unsigned char)*cursor)) cursor++;
            puts(cursor);
            free(copy);
        }
    """,
    "saturating-counter-in-input-loop": """
        void read_line(void) {
            char line[16];
            int length = 0, character;
            while ((character = getchar()) != EOF) {
                line[length] = character;
                if (length < 15) length++;
            }
            line[length] = 0;
            puts(line);
        }
    """,
    "bound-checked-at-end-of-loop-body": """
        void read_line(void) {
            char line[16];
            int length = 0, character;
            while ((character = getchar()) != EOF) {
                line[length++] = character;
                if (length == 15) break;
            }
            line[length] = 0;
            puts(line);
        }
    """,
    "one-element-array-under-unknown-bound": """
        int sum_channels(struct device *device) {
            int levels[1] = {0}, total = 0;
            for (int index = 0; index < device->channel_count; index++) total |= levels[index];
            return total;
        }
    """,
    "cleanup-attribute": """
        static void free_text(char **text) { free(*text); }
        void print_copy(const char *text) {
            __attribute__((cleanup(free_text))) char *copy = strdup(text);
            if (copy) puts(copy);
        }
    """,
    "strlcpy-signature": """
        size_t copy_text(char *destination, const char *source, size_t size) {
            size_t length = strlen(source);
            if (size) {
                size_t count = length < size ? length : size - 1;
                memcpy(destination, source, count);
                destination[count] = 0;
            }
            return length;
        }
    """,
    "realloc-through-temporary": """
        char *create_buffer(void) {
            char *buffer = malloc(8);
            if (!buffer) return NULL;
            char *larger = realloc(buffer, 16);
            if (!larger) { free(buffer); return NULL; }
            larger[15] = 0;
            return larger;
        }
    """,
    "goto-cleanup-chain": """
        int read_header(void) {
            int result = -1;
            char *buffer = malloc(8);
            if (!buffer) goto out;
            FILE *file = fopen("header", "r");
            if (!file) goto free_buffer;
            if (fread(buffer, 1, 8, file) != 8) goto close_file;
            result = buffer[0];
        close_file:
            fclose(file);
        free_buffer:
            free(buffer);
        out:
            return result;
        }
    """,
    "lock-wrapper": """
        struct table { pthread_mutex_t mutex; int count; };
        static void lock_table(struct table *table) { pthread_mutex_lock(&table->mutex); }
        static void unlock_table(struct table *table) { pthread_mutex_unlock(&table->mutex); }
        void reset_table(struct table *table) { lock_table(table); table->count = 0; unlock_table(table); }
    """,
}
CPP_PROGRAMS = {
    "element-is-resized-in-range-for": """
        void resize_all(std::vector<std::string> &blocks) { for (std::string &block : blocks) block.resize(8); }
    """,
    "unknown-string-class-copies-a-buffer": """
        Text format_line(int line) {
            char buffer[32];
            snprintf(buffer, sizeof buffer, "line %d", line);
            return buffer;
        }
    """,
    "copyable-owner-returned-by-value": """
        struct Text {
            char *data;
            Text() : data(new char[8]()) {}
            Text(const Text &other) : data(new char[8]) { memcpy(data, other.data, 8); }
            ~Text() { delete[] data; }
        };
        Text create_text() { Text text; return text; }
        char get_first() { Text text = create_text(); return text.data[0]; }
    """,
    "const-reference-to-converted-integer": """
        static long get_low_bits(const long &value) { return value & 7; }
        long convert(short value) { const long &wide = value; return wide + get_low_bits(value); }
    """,
    "overload-calls-overload": """
        void print_value(long value) { printf("%ld", value); }
        void print_value(int value) { print_value(static_cast<long>(value)); }
        void print_value() { print_value(0); }
    """,
    "global-close-inside-close-method": """
        struct Stream {
            int descriptor;
            void close(int extra) { ::close(extra); }
            void close() { ::close(descriptor); descriptor = -1; }
        };
    """,
    "lambda-returns-local-by-value": """
        const std::string &get_name() {
            static const std::string name = [] { std::string local = "name"; return local; }();
            return name;
        }
    """,
    "reserve-before-push-back": """
        int get_first() {
            std::vector<int> values;
            values.reserve(4);
            values.push_back(1);
            int &first = values[0];
            values.push_back(2);
            return first;
        }
    """,
    "iterator-assigned-from-erase": """
        void remove_zeros(std::vector<int> &values) {
            for (auto it = values.begin(); it != values.end();) {
                if (*it == 0) it = values.erase(it); else ++it;
            }
        }
    """,
    "erase-with-post-increment": """
        void remove_zeros(std::map<int, int> &values) {
            for (auto it = values.begin(); it != values.end();) {
                if (it->second == 0) values.erase(it++); else ++it;
            }
        }
    """,
}
PROJECTS = {
    "null-from-lookup-in-another-file": {
        "main.c": """
            #include "table.h"
            int get_default(void) { return find_entry(0)->value; }
        """,
        "table.h": """
            struct entry { struct entry *next; int key, value; };
            struct entry *find_entry(int key);
        """,
        "table.c": """
            #include "table.h"
            struct entry *entries;
            struct entry *find_entry(int key) {
                for (struct entry *entry = entries; entry; entry = entry->next)
                    if (entry->key == key) return entry;
                return NULL;
            }
        """,
    },
}


@pytest.mark.parametrize("name", C_PROGRAMS)
def test_c_idiom_has_no_finding(name):
    assert_marked_findings({"case.c": C_PROGRAMS[name]})


@pytest.mark.parametrize("name", CPP_PROGRAMS)
def test_cpp_idiom_has_no_finding(name):
    assert_marked_findings({"case.cpp": CPP_PROGRAMS[name]})


@pytest.mark.parametrize("name", PROJECTS)
def test_idiom_across_files_has_no_finding(name):
    assert_marked_findings(PROJECTS[name])


def test_large_initializer_table_has_no_finding():
    elements = ", ".join(map(str, range(1, 3001)))
    program = f"int divide(void) {{ int table[] = {{{elements}}}; return table[0] / table[2999]; }}"
    assert_marked_findings({"case.c": program})
