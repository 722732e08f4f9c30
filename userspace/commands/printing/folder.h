/* Cleans up the temporary folders that commands make. */
#pragma once

/* Removes a folder and the files directly in it, as far as it can. */
void remove_folder(const char *folder);
