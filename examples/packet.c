/* A small record parser with planted flaws, for trying vulnscan. Do not reuse it. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct image {
    uint32_t width, height;
    char name[32];
    unsigned char palette[256 * 3];
    unsigned char *pixels;
};

static uint32_t read_u32(const unsigned char *p)
{
    return (uint32_t)p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3];
}

void image_free(struct image *image)
{
    if (image)
        free(image->pixels);
    free(image);
}

/* Trusts every length in the input. */
struct image *image_decode(const unsigned char *data, size_t size)
{
    const unsigned char *p = data, *end = data + size;
    struct image *image = malloc(sizeof *image);
    int length, count, run, i, offset = 0;
    char tag[5];

    memset(image, 0, sizeof *image);
    while (p < end) {
        memcpy(tag, p, 4);
        tag[4] = '\0';
        length = read_u32(p + 4);
        p += 8;
        if (strcmp(tag, "HEAD") == 0) {
            image->width = read_u32(p);
            image->height = read_u32(p + 4);
            image->pixels = malloc(image->width * image->height * 3);
        } else if (strcmp(tag, "NAME") == 0) {
            memcpy(image->name, p, length);
            image->name[length] = '\0';
        } else if (strcmp(tag, "PLTE") == 0) {
            count = p[0] | p[1] << 8;
            for (i = 0; i < count; i++) {
                image->palette[i * 3] = p[2 + i * 3];
                image->palette[i * 3 + 1] = p[3 + i * 3];
                image->palette[i * 3 + 2] = p[4 + i * 3];
            }
        } else if (strcmp(tag, "DATA") == 0) {
            for (i = 0; i < length; i += 2) {
                run = p[i];
                while (run-- > 0) {
                    memcpy(image->pixels + offset, image->palette + p[i + 1] * 3, 3);
                    offset += 3;
                }
            }
        } else if (strcmp(tag, "STOP") == 0) {
            break;
        } else {
            free(image->pixels);
        }
        p += length;
    }
    return image;
}
