/* Compresses a made-up picture, as a baseline and as a progressive JPEG, and decompresses it again. */
#include "../rounds.h"
#include <jpeglib.h>
#include <stdbool.h>

enum {
    WIDTH = 1024,
    HEIGHT = 768,
    COLOURS = 3
};

static unsigned char picture[HEIGHT][WIDTH * COLOURS], packed[sizeof picture];

static unsigned long compress(bool progressive)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct job = {.err = jpeg_std_error(&errors)};
    unsigned char *output = packed;
    unsigned long size = sizeof packed;

    jpeg_create_compress(&job);
    jpeg_mem_dest(&job, &output, &size);
    job.image_width = WIDTH;
    job.image_height = HEIGHT;
    job.input_components = COLOURS;
    job.in_color_space = JCS_RGB;
    jpeg_set_defaults(&job);
    if (progressive)
        jpeg_simple_progression(&job);
    jpeg_start_compress(&job, TRUE);
    for (int y = 0; y < HEIGHT; y++)
        jpeg_write_scanlines(&job, &(JSAMPROW){picture[y]}, 1);
    jpeg_finish_compress(&job);
    jpeg_destroy_compress(&job);
    return size;
}

static unsigned long decompress(unsigned long size)
{
    static unsigned char row[WIDTH * COLOURS];
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct job = {.err = jpeg_std_error(&errors)};
    unsigned long digest = size;

    jpeg_create_decompress(&job);
    jpeg_mem_src(&job, packed, size);
    jpeg_read_header(&job, TRUE);
    jpeg_start_decompress(&job);
    for (int y = 0; y < HEIGHT; y++) {
        jpeg_read_scanlines(&job, &(JSAMPROW){row}, 1);
        digest = digest * 31 + row[y];
    }
    jpeg_finish_decompress(&job);
    jpeg_destroy_decompress(&job);
    return digest;
}

int main(int argc, char **argv)
{
    for (unsigned y = 0; y < HEIGHT; y++)
        for (unsigned x = 0; x < WIDTH * COLOURS; x++)
            picture[y][x] = (x / 40 ^ y / 24) * (1 + x % COLOURS) + random_below(1 + (x + y) / 60);
    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        printf("%lx\n", decompress(compress(false)));
        printf("%lx\n", decompress(compress(true)));
    }
    return EXIT_SUCCESS;
}
