#include "supervisor/trap/receipt.h"

#include "emulation/core/memory.h"

int receipt_write(struct task *task, uint64_t address)
{
	struct receipt receipt;
	memset(&receipt, 0, sizeof(receipt)); /* the padding too */
	receipt.message.msg_iov = (void *)(address + offsetof(struct receipt, data));
	receipt.message.msg_iovlen = 1;
	receipt.message.msg_control = (void *)(address + offsetof(struct receipt, control));
	receipt.message.msg_controllen = sizeof(receipt.control);
	receipt.data = (struct iovec){(void *)(address + offsetof(struct receipt, byte)), 1};
	return task_write(task, address, &receipt, sizeof(receipt));
}

int receipt_read(struct task *task, uint64_t address, long result)
{
	struct receipt receipt;
	int number;
	if (result != 1 || task_read(task, address, &receipt, sizeof(receipt)))
		return -EIO;
	if (receipt.message.msg_controllen < CMSG_LEN(sizeof(number)))
		return -EMFILE;
	memcpy(&number, receipt.control + CMSG_LEN(0), sizeof(number));
	return number < 0 ? -EIO : number;
}
