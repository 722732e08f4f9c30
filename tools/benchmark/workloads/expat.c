/* Parses a made-up document. Nearly all the work is in the shared library, which calls back for each item. */
#include "../rounds.h"
#include <err.h>
#include <expat.h>

enum {
    RECORDS = 5000,
    PARSES = 5,
    NAMES = 200
};

static void write_document(FILE *file)
{
    fputs("<?xml version='1.0' encoding='UTF-8'?>\n<records xmlns='urn:a' xmlns:b='urn:b'>\n", file);
    for (int record = 0; record < RECORDS; record++) {
        fprintf(file, "<record id='%d' b:kind='k%u'>\n", record, random_below(NAMES));
        for (unsigned fields = 1 + random_below(6); fields > 0; fields--) {
            unsigned name = random_below(NAMES);

            fprintf(file, "  <field%u>", name);
            for (unsigned words = random_below(8); words > 0; words--)
                fprintf(file, random_below(10) ? "word%u " : "&amp;é%u ", random_below(100000));
            fprintf(file, "</field%u>\n", name);
        }
        fputs(random_below(5) ? "</record>\n" : "<!-- checked --></record>\n", file);
    }
    fputs("</records>\n", file);
}

static void on_element(void *sum, const char *name, const char **attributes)
{
    *(unsigned long *)sum += (unsigned char)name[0] + (attributes[0] != NULL);
}

static void on_text(void *sum, const char *text, int length)
{
    *(unsigned long *)sum += (unsigned char)text[length - 1];
}

static unsigned long parse(const char *document, size_t size)
{
    XML_Parser parser = XML_ParserCreateNS(NULL, ' ');
    unsigned long sum = 0;

    XML_SetHashSalt(parser, 1);
    XML_SetUserData(parser, &sum);
    XML_SetStartElementHandler(parser, on_element);
    XML_SetCharacterDataHandler(parser, on_text);
    if (XML_Parse(parser, document, (int)size, XML_TRUE) != XML_STATUS_OK)
        errx(EXIT_FAILURE, "%s", XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    return sum;
}

int main(int argc, char **argv)
{
    char *document;
    size_t size;
    FILE *file = open_memstream(&document, &size);

    write_document(file);
    fclose(file);
    for (long parses = rounds_wanted(argc, argv) * PARSES; parses > 0; parses--)
        printf("%lu\n", parse(document, size));
    free(document);
    return EXIT_SUCCESS;
}
