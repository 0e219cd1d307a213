#include <stdio.h>

int main(void)
{
	return puts("reached") < 0;
}
