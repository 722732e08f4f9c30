/* The executable for a program that is built, main included, as a shared library. */
int host_placeholder(void)
{
    return 0;
}
